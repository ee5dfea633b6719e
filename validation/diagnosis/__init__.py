"""How far apart two models are, and in which layer they part."""
