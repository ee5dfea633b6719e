"""The inputs on which two models are compared: seeded ones, and the user's samples."""
