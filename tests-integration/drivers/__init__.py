"""Other vendors' real drivers, without their hardware. ``./dev drivers`` runs these."""
