"""What the learning rules share: action layouts, layers, actors and frozen policies."""
