import by_hand
from cash import Cash

by_hand.run(Cash(cache_dir="state").cache)
