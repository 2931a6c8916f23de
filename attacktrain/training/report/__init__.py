"""What a run says about itself: its summary, its report and model card, and what the terminal shows."""
