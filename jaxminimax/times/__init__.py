"""All that the library, the forecaster and the commands know of time.

`text` and `columns` read times into the record of `stamps`, and `zones` places them on a clock.
`steps` finds how far apart they are, and `calendars` which follow. Zones and calendars are
pandas', which is imported only by the functions that need one.
"""
