"""Claims about ICON, the in-context operator network of Yang and Osher (2024)."""
