"""Action sets, features and rewards, and the Gymnasium environments made of them."""
