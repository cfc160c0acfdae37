"""`--quick`: cut the training loops short, and count the rows that they would have drawn."""
