"""Lungs, pulmonary arteries and veins, and what follows from them. Needs no torch."""
