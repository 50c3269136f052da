"""What any part may use: errors, files, units, text, plugins and running tasks."""
