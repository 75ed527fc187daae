"""The dock panel and its sections. They hold no state: each shows the session as it is."""
