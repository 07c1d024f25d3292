"""What runs only within the component. Importing it elsewhere would cripple the interpreter."""
