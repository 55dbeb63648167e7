"""The methods of TreeExplainer that look for another label."""

from whycert.trees.subject import Subjects


class RecourseMethods:
    """Answers "what would change the outcome?"."""

    _subjects: Subjects
