"""Each operation's arguments, brought to the form of its description."""
