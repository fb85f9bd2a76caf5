"""Every change to an object or its rows, each as one operation through the door."""
