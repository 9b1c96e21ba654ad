"""Model calls, read from the requests and replies that go to a provider."""
