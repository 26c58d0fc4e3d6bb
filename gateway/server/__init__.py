"""The worker processes of `serve`, and the application that each assembles."""
