"""What the requests and replies of each provider API mean, one module an API."""
