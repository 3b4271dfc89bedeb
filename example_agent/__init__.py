"""A support agent for a small shop, in two versions. It plans by rules, so it needs no model and no key."""
