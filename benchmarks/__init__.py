"""The race against other agent loops, and the scripted stage that the tests use too."""
