"""The files that bags are stored in, read in bounded memory, and past any damage.

rosbags and mcap refuse a file that was cut short, and trust the lengths in it. So the records are
found here, and the libraries parse and unpack what they hold.
"""
