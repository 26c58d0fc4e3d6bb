"""The HTTP interface: the routes, and the authentication and body reading that they share."""
