"""What a sample of an asset tells: where most of it is, which way is up, and from where to see it first."""
