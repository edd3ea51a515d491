"""The layer-profile study."""
