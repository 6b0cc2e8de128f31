"""The training loop and what runs around it. The methods import nothing from here."""
