"""A network as a picture.

`subject` reads the question, `beliefs` works out the numbers, `folding` groups the variables, and `cards` draws
each group. Graphviz only places the cards (`placement`); `picture` puts all the shapes together, and `svg` and
`printing` write the same shapes out. `dot` writes a plainer graph, for editing.
"""
