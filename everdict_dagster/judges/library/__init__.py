"""The bundled rubrics."""
