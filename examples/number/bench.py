import timeit

from src.duplicates import duplicates

words = [f"word{number % 150}" for number in range(1500)]
fastest = min(timeit.repeat(lambda: duplicates(words), number=1, repeat=5))
print(f"{len(words)} words, fastest of 5: {fastest * 1e6:.0f} us")
