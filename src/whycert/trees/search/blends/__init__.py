"""Questions about a blend, put to the searches of one sum through linear relaxations."""
