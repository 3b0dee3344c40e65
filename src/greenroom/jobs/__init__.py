"""What workers share through the history: the runs to play, who lives, and who holds which cases.

Nothing here imports DBOS, so that enqueueing and watching stay quick.
"""
