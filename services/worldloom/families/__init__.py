"""Model families. Each owns its geometry, controls, prompt template, memory policy, cost and networks."""
