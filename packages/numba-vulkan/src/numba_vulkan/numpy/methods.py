"""The methods of an array that are functions of the namespace."""


class Methods:
    pass
