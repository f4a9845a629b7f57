raise ImportError("a GPU machine need not have tensorflow")
