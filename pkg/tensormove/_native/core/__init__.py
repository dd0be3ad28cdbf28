"""Types that every stage shares: views, moves, the state of a call, the pool."""
