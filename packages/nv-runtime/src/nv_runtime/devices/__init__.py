"""Finding and opening devices. An open one hands out all that the other folders define."""
