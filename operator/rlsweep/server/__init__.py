"""The server of the live UI. It reads and steers sweeps through the SDK, with the rights of its user."""
