"""The report's page. `page.html` includes the scripts into one module, and `payload` makes their data."""
