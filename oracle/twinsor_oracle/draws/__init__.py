"""Programs that draw random numbers. No runner can repeat those, so their goldens say which element
shows which draw, and by what law each is drawn."""
