"""Search quality, as shoppers' clicks tell it."""
