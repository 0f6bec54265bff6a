"""The second paper: Markowitz weights over twelve colour planes."""
