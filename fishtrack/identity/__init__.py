"""Who is who: appearance, id correction, and refinement with hindsight."""
