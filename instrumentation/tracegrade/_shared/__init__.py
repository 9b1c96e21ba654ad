"""What the three packages have in common. It is the only private part that the other two may import."""
