"""Model calls and their prices."""
