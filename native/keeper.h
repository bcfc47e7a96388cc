#pragma once

// Starts the tree that the owner asks for. Returns once it is empty and the owner has hung up.
void keep_tree(void);
