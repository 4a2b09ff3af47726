"""How a call runs: snapshot, schedule, executor, breaker."""
