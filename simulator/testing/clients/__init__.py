"""What a simulated process talks to its brokers with: connections, readers and producers."""
