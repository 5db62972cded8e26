import by_hand
from joblib import Memory

by_hand.run(Memory("state", verbose=0).cache)
