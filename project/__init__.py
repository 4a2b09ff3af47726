"""Settings, the server, the demo, and what spans both apps."""
