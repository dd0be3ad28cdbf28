"""What operators share between reading and running: rules, aliasing, results, moves."""
