"""The options that commands share: their declarations, and what they become below."""
