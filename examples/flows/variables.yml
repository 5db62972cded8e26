largest: 3
