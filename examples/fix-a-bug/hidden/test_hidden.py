import unittest

from stats import median


class HiddenTest(unittest.TestCase):
    def test_other_even_counts(self):
        self.assertEqual(median([10, 20]), 15)
        self.assertEqual(median([7, 1, 9, 3, 5, 11]), 6)
