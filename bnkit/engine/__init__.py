"""Variable elimination over integers and arrays. Nothing here knows a name."""
