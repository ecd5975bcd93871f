"""What is shown to people: the server, its pages, and the static result page."""
